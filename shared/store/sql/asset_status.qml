<qgis version="3.22.0" styleCategories="Symbology">
  <renderer-v2 type="categorizedSymbol" attr="state" symbollevels="1">
    <categories>
      <category value="alarm" symbol="alarm" label="Alarm" render="true"/>
      <category value="silent" symbol="silent" label="Silent" render="true"/>
      <category value="no_data" symbol="no_data" label="No data" render="true"/>
      <category value="attention" symbol="attention" label="Needs attention" render="true"/>
      <category value="ok" symbol="ok" label="OK" render="true"/>
    </categories>
    <symbols>
      <symbol name="alarm" type="marker">
        <layer class="SimpleMarker" pass="4">
          <Option type="Map">
            <Option name="name" type="QString" value="triangle"/>
            <Option name="color" type="QString" value="213,45,30,255"/>
            <Option name="outline_color" type="QString" value="90,0,0,255"/>
            <Option name="size" type="QString" value="5"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="silent" type="marker">
        <layer class="SimpleMarker" pass="3">
          <Option type="Map">
            <Option name="name" type="QString" value="square"/>
            <Option name="color" type="QString" value="110,110,110,255"/>
            <Option name="outline_color" type="QString" value="30,30,30,255"/>
            <Option name="size" type="QString" value="3.2"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="no_data" type="marker">
        <layer class="SimpleMarker" pass="1">
          <Option type="Map">
            <Option name="name" type="QString" value="cross2"/>
            <Option name="outline_width" type="QString" value="0.5"/>
            <Option name="outline_color" type="QString" value="150,150,150,255"/>
            <Option name="size" type="QString" value="2.4"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="attention" type="marker">
        <layer class="SimpleMarker" pass="2">
          <Option type="Map">
            <Option name="name" type="QString" value="diamond"/>
            <Option name="color" type="QString" value="245,175,0,255"/>
            <Option name="outline_color" type="QString" value="100,70,0,255"/>
            <Option name="size" type="QString" value="4.2"/>
          </Option>
        </layer>
      </symbol>
      <symbol name="ok" type="marker">
        <layer class="SimpleMarker" pass="0">
          <Option type="Map">
            <Option name="name" type="QString" value="circle"/>
            <Option name="color" type="QString" value="0,158,115,255"/>
            <Option name="outline_color" type="QString" value="255,255,255,255"/>
            <Option name="size" type="QString" value="2.4"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <layerGeometryType>0</layerGeometryType>
</qgis>
